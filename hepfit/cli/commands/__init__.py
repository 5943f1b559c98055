"""The commands, by topic. Each module lists its commands in `COMMANDS`."""
