"""One model call: its decision, its plan, its reply and its event."""
