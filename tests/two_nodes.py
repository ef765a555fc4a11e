"""Runs a Ray cluster of two nodes on loopback, until its input ends. A line on it kills a node."""

import sys

import ray._private.node
from ray.cluster_utils import Cluster

# Even with the dashboard and usage statistics off, this process asks cloud metadata addresses
# which cloud it is on. Nothing here needs it.
ray._private.node.Node.start_api_server = lambda *_, **__: None

options = {"num_cpus": 1, "object_store_memory": 200 * 2**20, "node_ip_address": "127.0.0.1"}
cluster = Cluster()
try:
    config = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 500}
    cluster.add_node(include_dashboard=False, _system_config=config, **options)
    second = cluster.add_node(num_gpus=1, **options)
    print("address", cluster.address, second.node_id, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
finally:
    cluster.shutdown()
