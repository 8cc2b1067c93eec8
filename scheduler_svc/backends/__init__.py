"""Systems that run what is booked. The ledger stays the truth, and each is reconciled with it."""
