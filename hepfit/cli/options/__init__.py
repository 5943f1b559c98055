"""The option groups that commands share, each with the dataclass that receives its values."""
