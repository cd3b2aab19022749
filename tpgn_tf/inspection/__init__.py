"""What TPGN's unbinding vectors encode: the projector, a report, and probes. Internal."""
