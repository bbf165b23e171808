"""Stands between the network and Django, so that no tenant's requests stall another's.

It waits for slow senders without a thread, and gives each tenant a share of the threads that run Django.
"""
