import pytest

from watchkeeper.backends.ansible.proxy_variables import exempting_our_proxy

URL = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ({"NO_PROXY": "a", "HTTPS_PROXY": ""}, {}),
        ({"Https_Proxy": URL}, {"NO_PROXY": "127.0.0.1"}),
        ({"all_proxy": URL, "no_proxy": "a"}, {"no_proxy": "a,127.0.0.1"}),
        (
            {"https_proxy": URL, "no_proxy": "a", "NO_PROXY": "b"},
            {"no_proxy": "a,127.0.0.1", "NO_PROXY": "b,127.0.0.1"},
        ),
        (
            {"HTTPS_PROXY": URL, "no_proxy": "", "NO_PROXY": "b"},
            dict.fromkeys(("no_proxy", "NO_PROXY"), "b,127.0.0.1"),
        ),
        ({"HTTPS_PROXY": URL, "NO_PROXY": "*"}, {"NO_PROXY": "*"}),
        (
            {"K8S_AUTH_PROXY": URL, "K8S_AUTH_NO_PROXY": "a"},
            {"NO_PROXY": "127.0.0.1", "K8S_AUTH_NO_PROXY": "a,127.0.0.1"},
        ),
    ],
)
def test_our_proxy_joins_each_list_of_exemptions(given, added):
    assert exempting_our_proxy(given) == added
