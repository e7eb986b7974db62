version: 2
extends: a2.yaml
library: {arguments: a3}
marks:
  - published: the pages of the ops in hicann/ops-math
    keys: [library.arguments]
