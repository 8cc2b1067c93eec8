"""What a ledger stores. These structs are the stored format: a field may be added, with a default, but
never renamed, removed or given another meaning without a new `FORMAT` and a migration.
"""
