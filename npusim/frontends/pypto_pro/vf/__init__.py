"""Vector functions: code on 256-byte registers, run as one instruction of the V pipe."""
