import pytest

from common.base.masking import Secrets

PEM = "-----BEGIN-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2 + "\n-----END-----"


@pytest.mark.parametrize(
    ("name", "value", "printed", "masked"),
    [
        ("GITHUB_PAT", "ghp_12345678", "ghp_12345678", True),
        ("MY_SECRET", "/k8Jd93kdLq0Zx", "/k8Jd93kdLq0Zx", True),
        ("PRIVATE_KEY", PEM, PEM.replace("\n", " "), True),
        ("DATABASE_URL", "postgres://me:s3cret-pw@db/x", "s3cret-pw", True),
        ("NAMED", "abcdefgh", "abcdefgh", True),
        ("TOKENIZER_MODEL", "bert-base-uncased", "bert-base-uncased", False),
        ("SSH_KEY_NAME", "id_ed25519", "id_ed25519", False),
        ("POSTGRES_PASSWORD", "postgres", "postgres", False),
    ],
)
def test_secrets_are_told_from_settings(monkeypatch, name, value, printed, masked):
    monkeypatch.setenv(name, value)
    assert (f"[secret: {name}]" in Secrets(["NAMED"]).mask(f"a {printed} b")) == masked
