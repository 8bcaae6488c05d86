"""The use cases: submit a row, wait for its cohort, evaluate under a lease, and sweep deadlines."""
