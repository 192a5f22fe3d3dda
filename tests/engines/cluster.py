"""A fit on executors that are processes of their own, and then the loss of one. Prints JSON."""

import json

import psutil

import statquery as sq
from tests.engines.servers import spark_session
from tests.tables import case_b


def lose_an_executor(oracle):
    ours = psutil.Process().children(recursive=True)
    next(p for p in ours if "CoarseGrainedExecutorBackend" in str(p.as_dict(["cmdline"]))).kill()
    while True:
        oracle.stat(sq.label == 1)


if __name__ == "__main__":
    frame, truth = case_b(10_000)
    with spark_session("local-cluster[2,1,1024]") as spark:
        spark.conf.set("spark.statquery.tasks", "2")
        data, tracker = spark.createDataFrame(frame), spark.sparkContext.statusTracker()
        model = sq.fit(data, "y", model="boosted", noise=0.2)
        right = model.predict(data).where("(prediction = 1) = (x1 > 0.6)").count()
        try:
            sq.fit(data, "y", model=lose_an_executor, noise=0.2)
        except sq.StatqueryError as error:
            found = {"accuracy": right / len(frame), "error": str(error)}
            print(json.dumps(found | {"jobs": list(tracker.getActiveJobsIds())}))
