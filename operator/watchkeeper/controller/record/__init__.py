"""The record: what must outlive the process, stored with the resource in one versioned format."""
