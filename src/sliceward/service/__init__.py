"""The admission service: use cases and group commit here, the API in `http`, and the ledger in `storage`."""
