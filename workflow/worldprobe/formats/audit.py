"""What the audit found, as text for the report beside its details."""

AUDIT = "audit.json"
