"""The service that sites call, and its stores."""
