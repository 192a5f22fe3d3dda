"""A Spark DataFrame: one job, whose tasks hold the rows and answer queries until it is closed."""
