"""The command-line binaries: one module a command."""
