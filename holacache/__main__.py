"""`python -m holacache` runs the `holacache` command."""

from holacache.cli import main

if __name__ == "__main__":
    main()
