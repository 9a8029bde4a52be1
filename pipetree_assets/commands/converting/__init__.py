"""`pipetree new --from-dbt`: turns a compiled dbt project into one of ours. `conversion.py` lists the steps."""
