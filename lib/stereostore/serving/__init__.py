"""Reading a store without Spark: lookups, lists on demand, the MLflow model and the online store."""
