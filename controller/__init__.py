"""Everything that decides, records and serves. It imports no driver."""
