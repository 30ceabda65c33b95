"""What a file's path says about its contents."""

from shellquay import regex
from shellquay_redact.sources import account_lists

ENV_FILES = (".env*", "*.env", ".flaskenv", ".dev.vars")

_ENV = r"(?:^|/)(?:\.env(?:rc)?(?:[._*-][^/]*)?|[^/]*\.env(?:\.[a-z]+)?|\.flaskenv|\.dev\.vars)$"
_SAMPLE = r"(?i)(?:^|[/._-])(?:example|sample|template|tmpl|tpl|dist|schema)s?(?:[._-][^/]*)?$"
_CODE = r"""(?ix)\.(?:py[iw]?|ipynb|[cm]?[jt]sx?|vue|svelte|rb|erb|php|go|rs|java|kts?|scala|groovy|swift
    |cs|[ch](?:pp|xx)?|cc|exs?|erl|p[lm]|lua|dart|r|sql|sh|bash|zsh|ps1|tf
    |phtml|jsp|cshtml|twig|ejs|hbs|md|mdx|rst|adoc|html?|s?css|j2|po|pot|diff|patch|snap|log)$
    | /(?:locales?|i18n|l10n|translations?|lang|node_modules|site-packages|man\d|fixtures|testdata|\.github)/
    | (?:^|/)(?:readme|changelog|license|makefile|dockerfile|openapi|swagger)[^/]*$"""
_NOT_TEXT = r"""(?ix)\.(?:png|jpe?g|gif|webp|ico|svg|pdf|mp[34]|mov|wav|woff2?|ttf|zip|tar|t?gz|bz2|xz|zst|7z
    |jar|whl|deb|rpm|iso|img|so|a|o|dylib|dll|exe|bin|pyc|class|wasm|db|sqlite3?|parquet|npy|pt|safetensors|lock|map)$
    | ^/(?:usr/)?s?bin/ | ^/(?:proc|sys|dev(?!/shm/))/"""
_BACKUP = r"(?i)(?<=[^/.])(?:~|[._-](?:bak|backup|old|orig|save|prev|new|tmp|rpmsave|dpkg-old|\d{1,14})){1,4}$"
_SECRET_FOLDER = r"(?:^|/)(?:\.?secrets?|credentials|credstore)(?:/|$)"
_ONE_SECRET = r"""(?ix)(?:^|/)(?:\.?secrets?|credentials|credstore)/(?:[^/]+/){0,3}[^/]+$
    | (?:^|[/._-])(?:secrets|passwords|tokens|credentials|creds)\.txt$
    | \.(?:key|secrets?|token|pass|passwd|password|pw|pwd|pat|apikey)$
    | (?:^|[/._-])(?:token|secret|pass(?:word|phrase)?|pw|pwd|pat|apikey|keyfile|\w+[_-]key|secret_key_base
        |[a-z]*(?:admin|root|db|user)(?:password|pass|token))(?:[_-]?file)?(?:\.txt)?$
    | /\.erlang\.cookie$"""
_NO_SECRET = r"""(?ix)\.(?:pub|crt|cer|csr|asc|gpg|age|enc|json|ya?ml|toml|ini|conf|cfg|xml|properties)$
    | (?:^|[/._-])(?:pub(?:lic)?[._-]?key|namespace|user(?:name)?|host(?:name)?|port|database|db_?name|region)
        (?:\.txt)?$
    | (?:^|[/._-])(?:cache|sort|partition|primary|foreign|lookup|shard|idempotency)[_-]key(?:\.txt)?$
    | (?:^|/)(?:(?:requirements|constraints|cmakelists)[\w-]*\.(?:txt|in)|version|environment|go\.(?:mod|sum)|py\.typed
        |owners|build(?:\.\w+)?|manifest\.in|gemfile)$
    | (?:^|/)\.git\w+$ | /pam\.d/ | /bin/"""
_CREDENTIALS = r"""(?ix)(?:^|/)(?:\.(?:netrc|pgpass|npmrc|pypirc|git-credentials|my\.cnf|htpasswd|s3cfg)
    | id_(?:rsa|dsa|ecdsa|ed25519)\w*
    | \.?(?:[\w-]*[_-])?(?:secrets?|credentials?)(?:\.\w+)?\.(?:json|ya?ml|toml|ini|conf|xml|properties)
    | \.?credentials | \.?secrets
    | [^/]*(?:key|priv)[^/]*(?<!pub)(?<!public)(?<!pubkey)(?<!public_key)\.pem
    | [^/]*\.(?:tfstate|tfvars|p12|pfx|jks|ppk)
    | service[_-]?account[^/]*\.json | kubeconfig | wp-config\.php
    | \.kube/config | \.docker/config\.json | gh/hosts\.yml)$"""


def is_env_file(path: str) -> bool:
    return bool(regex(_ENV).search(path)) and not regex(_CODE).search(path.rpartition("/")[2])


def is_code_or_sample(path: str) -> bool:
    """Whether most of what looks like a secret in it is a name, a label or a made-up value."""
    return bool(regex(_SAMPLE).search(path) or regex(_CODE).search(path))


def is_text(path: str) -> bool:
    return not regex(_NOT_TEXT).search(path)


def is_secret_folder(path: str) -> bool:
    return bool(regex(_SECRET_FOLDER).search(path))


def without_backup_suffix(path: str) -> str:
    return regex(_BACKUP).sub("", path)


def is_one_secret(path: str) -> bool:
    path = without_backup_suffix(path)
    if not regex(_ONE_SECRET).search(path) or account_lists.line_format(path):
        return False
    return is_text(path) and not (regex(_NO_SECRET).search(path) or is_code_or_sample(path) or is_env_file(path))


def holds_secrets(path: str) -> bool:
    if regex(_SAMPLE).search(path):
        return False
    original = without_backup_suffix(path)
    is_listed = regex(_CREDENTIALS).search(original) or account_lists.line_format(original)
    return is_env_file(path) or is_one_secret(path) or bool(is_listed)
