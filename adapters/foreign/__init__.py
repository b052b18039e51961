"""The gangs of KAI, Koordinator, YuniKorn and Grove. Their queues are not read."""
