"""ClickHouse's HTTP interface in front of its embedded engine, chdb-core, for tests.

It passes bytes and errors through. It has no users, sessions or compression, runs one
statement at a time, and holds each request and each result in memory.
"""
