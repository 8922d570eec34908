"""The nightly harvest as an Airflow 3 DAG. The next night makes up for one that is missed, so none is caught up."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "lineage_harvester",
    schedule="15 2 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=15)},
):
    # On a cluster: spark-submit --properties-file conf/spark.conf jobs/nightly.py, with the same arguments.
    harvest = BashOperator(task_id="harvest", bash_command='harvester run --config "${HARVESTER_CONFIG:?}"')
    check = BashOperator(task_id="check", bash_command='harvester check --config "${HARVESTER_CONFIG:?}"', retries=0)
    harvest >> check
