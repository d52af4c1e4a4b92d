from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from watchkeeper.support.certificates import KeyPair, create_authority, issue
from watchkeeper.webhooks.rotation import Keyring

HOSTS = ["hooks.home.svc"]


def keyring(days, hosts=HOSTS):
    authority = create_authority("old", timedelta(days=days))
    return Keyring(authority.certificate, issue(authority, "old", hosts=hosts, lifetime=timedelta(days=days)))


def advance(ring, days=0, *, is_trusted=False):
    return ring.renewed(HOSTS, datetime.now(UTC) + timedelta(days=days), is_trusted=is_trusted)


def authorities(ring):
    return x509.load_pem_x509_certificates(ring.bundle)


def test_a_young_certificate_is_left_alone():
    ring = advance(Keyring())
    assert advance(ring, 274, is_trusted=True) == ring
    assert Keyring.of({"data": ring.secret_data()}) == ring


def test_the_next_certificate_is_served_only_once_its_authority_is_trusted():
    old = keyring(30)
    announced = advance(old, is_trusted=True)
    assert announced.serving == old.serving
    assert len(authorities(announced)) == 2
    assert advance(announced) == announced

    renewed = advance(announced, is_trusted=True)
    assert (renewed.serving, renewed.upcoming) == (announced.upcoming, None)
    assert renewed.bundle == announced.bundle
    assert authorities(advance(renewed, 31)) == authorities(renewed)[:1]


def test_expiry_does_not_wait_for_trust():
    announced = advance(keyring(30))
    assert advance(announced, 31).serving == announced.upcoming


@pytest.mark.parametrize(
    "spoiled",
    [
        lambda: keyring(-0.001),
        lambda: keyring(300, ["other.home.svc"]),
        lambda: replace(keyring(300), bundle=b"junk"),
        lambda: replace(keyring(300), serving=keyring(300).serving),
        lambda: replace(keyring(300), serving=KeyPair(b"junk", b"")),
    ],
    ids=["expired", "misnamed", "no authority", "another authority", "junk"],
)
def test_an_unusable_certificate_is_replaced_at_once(spoiled):
    before = spoiled()
    after = advance(before)
    assert after.serving != before.serving
    x509.load_pem_x509_certificate(after.serving.certificate).verify_directly_issued_by(authorities(after)[0])
