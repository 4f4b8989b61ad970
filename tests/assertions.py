"""Assertions that several test modules share."""


def assert_bound_holds(certificate):
    """Unlike `Certificate.holds`, this fails when the certificate has no bound."""
    assert certificate.bound is not None, certificate
    assert certificate.holds, certificate
