"""An organisation's policy, which users can only tighten."""
