"""The commands. Each imports the rest of the product only when it runs, so that `--help` is quick."""
