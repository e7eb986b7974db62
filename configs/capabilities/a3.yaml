version: 2
extends: a2.yaml
