"""`python -m npusim`, for where another program has the name `npusim`."""

from npusim.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
