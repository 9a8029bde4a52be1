"""Stands in for Azure's default credential, which must never run in a test."""

import time

from azure.core.credentials import AccessToken


class FakeCredential:
    """Hands out one fixed token, and records the scopes that were asked for."""

    def __init__(self, token="fake-token"):
        self.token = token
        self.scopes = []

    def get_token(self, *scopes, **options):
        self.scopes += scopes
        return AccessToken(self.token, int(time.time()) + 3600)
