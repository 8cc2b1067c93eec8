"""Mail, chat and webhooks. An event joins the outbox in the entry that records it: see `ledger/events.py`."""
