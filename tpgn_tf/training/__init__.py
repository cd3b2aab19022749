"""The one trainer that every model uses. Internal."""
