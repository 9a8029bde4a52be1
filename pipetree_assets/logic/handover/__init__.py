"""Hand-over: a local Apache Spark computes the logic that the embedded engine is not trusted with.

`choice` decides who computes. `local_spark` is our end of the child process, and `child` the other. They exchange
`messages`, and rows travel as Parquet files in a temporary folder.
"""
