import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watchkeeper.backends.ansible.snake_case import snake_case, snake_case_keys

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
KEYS = st.lists(st.sampled_from(["HTTP", "URL", "IP", *"aszAZ19 _-./é"]), max_size=8).map("".join)
JSON = st.recursive(
    st.none() | st.integers() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=1),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("key", "current", "legacy"),
    [
        ("replicaCount", "replica_count", None),
        ("Size", "_size", None),
        ("myJSONData", "my_json_data", None),
        ("enableTLS", "enable_tls", None),
        ("podCIDRs", "pod_cid_rs", None),
        ("userIDs", "user_i_ds", None),
        ("clusterIP", "cluster_ip", None),
        ("IPAddress", "ip_address", None),
        ("externalIPs", "external_ips", "external_i_ps"),
        ("imageURLs", "image_urls", "image_ur_ls"),
        ("URL", "__url", "url"),
        ("HTTPProxy", "http_proxy", None),
        ("useHTTPS", "use_http_s", "use_https"),
        ("useIPv6", "use_ip_v6", "use_i_pv_6"),
        ("s3Bucket", "s3_bucket", "s_3_bucket"),
        ("k8s", "k8s", "k_8_s"),
        ("sha256", "sha256", "sha_256"),
        ("x509v3", "x_509_v3", None),
        ("xAxis", "x_axis", None),
        ("vCPU", "vcpu", None),
        ("LOG_LEVEL", "_log_level", None),
        ("SKIP_TLS", "_sk_ip__tls", "_skip_tls"),
        ("a.io/part-of", "a.io/part_of", None),
        ("foo_Bar", "foo_bar", None),
        ("", "", None),
        (" ", "", None),
    ],
)
def test_keys_are_named_as_upstream_names_them(key, current, legacy):
    assert snake_case(key) == current
    assert snake_case(key, legacy=True) == (legacy or current)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("all", {"s3_buckets": [{"max_size": "keepMe"}]}),
        ("legacy", {"s_3_buckets": [{"max_size": "keepMe"}]}),
        ("top-level", {"s3_buckets": [{"maxSize": "keepMe"}]}),
        ("none", {"s3Buckets": [{"maxSize": "keepMe"}]}),
    ],
)
def test_modes(mode, expected):
    assert snake_case_keys({"s3Buckets": [{"maxSize": "keepMe"}]}, mode) == expected


@seeded
@given(KEYS, st.booleans())
def test_only_case_and_separators_change(key, legacy):
    name = snake_case(key, legacy=legacy)
    assert name.replace("_", "") == key.lower().translate(dict.fromkeys(b" _-"))


@seeded
@given(JSON)
def test_values_and_shape_are_kept(value):
    def without_keys(node):
        if isinstance(node, dict):
            return tuple(map(without_keys, node.values()))
        return list(map(without_keys, node)) if isinstance(node, list) else node

    assert without_keys(snake_case_keys({"key": value}, "all")["key"]) == without_keys(value)
