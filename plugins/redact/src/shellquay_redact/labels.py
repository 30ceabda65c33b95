"""Tells text for people, such as the translation in `"forgot_password": "Forgot?"`, from a password.

A passphrase can be ordinary words too, so the text alone is not enough. Its name, its wording or the entries around
it must also show that it is a message.
"""

import unicodedata
from functools import lru_cache

from shellquay import regex
from shellquay_redact.names import name_words, word_set

_NEARBY_BYTES = 512
_MESSAGE_NAMES = word_set("""
    forgot forgotten forget lost invalid incorrect wrong bad missing empty expired mismatch different unable cannot
    failed error errors err warning success label labels title heading placeholder hint tooltip description help
    msg message button btn menu enter retype choose your show hide change reset recover regenerate revoke
""")
# "Password" in other languages, and the stems of its inflected forms.
_PASSWORD = (
    r"passwort|kennwort|wachtwoord|wagwoord|mot de passe|contraseña|contrasenya|contrasinal|senha|palavra.passe"
    r"|lösenord|passord|adgangskode|kodeord|salasan|lykilorð|hasł|hesl[oa]|jelsz|parol[aăeo]|lozink|gesl[oa]|şifre"
    r"|slaptažod|pasahitz|cyfrinair|fjalëkalim|kata sandi|kata laluan|mật khẩu|nenosiri|парол|лозинк|κωδικ|סיסמ"
    r"|كلمة|رمز|گذرواژه|पासवर्ड|পাসওয়ার্ড|கடவுச்சொல்|รหัสผ่าน|პაროლ|գաղտնաբառ|密码|密碼|パスワード|비밀번호|암호"
)
_MARKUP = r"\{\{? ?\w*+ ?\}\}?|%(?:\d\$|\[\d\])?[sdv]|%[({]\w++[)}]s?|(?<!\S):[a-z]\w++|</?[a-z]++[^<>]*+>|\\(?=['\"])"
_ENTRY = rb"""(?m)(?<![\w.-])([\w.-]++)["']?[ \t]*+(?:=>|[:=])[ \t]*+["']?([^\s{\[][^\n]*?)["']?[,;]?\r?$"""


def is_label(data: bytes, at: int, value: bytes, name: bytes) -> bool:
    """Return whether `value`, which is at `at` in `data`, is text for people."""
    text = _as_text(value)
    if not text:
        return False
    named, words = name_words(name), regex(r"\w++").findall(text.lower())
    is_plain_lower_case = text.isascii() and text.islower()
    is_sentence_case = " " in text and not (is_plain_lower_case or text.istitle())
    if is_sentence_case and not _MESSAGE_NAMES.isdisjoint(named):
        return True
    # In `message_broker_password`, the first word does not say what the value is.
    is_message = not _MESSAGE_NAMES.isdisjoint(named[-2:]) or not _MESSAGE_NAMES.isdisjoint(name.split(b".")[:-1])
    if is_message and (" " in text or text.endswith("?") or not (is_plain_lower_case or name.isupper())):
        return True
    if is_plain_lower_case or name.isupper():
        return False
    if regex(_PASSWORD).search(text.lower()) and (len(words) > 1 or (named == [b"password"] and not text.islower())):
        return True
    if len(words) > 1 and ("API" in text or {word.encode() for word in words} <= set(named)):
        return True
    # Entries that are close together share one answer.
    middle = at - at % 128 + 64
    return _are_messages(data[max(0, middle - _NEARBY_BYTES) : middle + _NEARBY_BYTES])


@lru_cache(256)
def _as_text(value: bytes) -> str:
    """Return the value if it is words and sentence punctuation, or else nothing."""
    text = value.decode(errors="ignore")
    if "\\u" in text:
        text = regex(r"\\u([\da-fA-F]{4})").sub(lambda escape: chr(int(escape[1], 16) % 0xD800), text)
    text = regex(_MARKUP).sub("X", text).strip().removesuffix("\\")
    if text.endswith("。"):
        return text
    if regex(r"[^\W\d]\d|\d[A-Za-z]{3}|[@#$%^*+=_|~\\]|\w[!?;&]+[A-Za-z]").search(text) and text.count(" ") < 3:
        return ""
    if " " not in text and regex(r"\d|!" if "API" in text else r"[a-z][A-Z]|\d|!").search(text):
        return ""
    letters = sum(unicodedata.category(each)[0] in "LM" for each in text[:64])
    return text if letters * 2 > len(text[:64]) else ""


@lru_cache(8)
def _are_messages(nearby: bytes) -> bool:
    """Return whether nearly all the entries are words, and some are sentences. Settings and records are not."""
    entries = dict(regex(_ENTRY).findall(nearby))
    texts = [
        text for value in entries.values() if (text := _as_text(value)) and not (text.isascii() and text.islower())
    ]
    sentences = sum((text.count(" ") > 1 and not text.istitle()) or not text[:1].isascii() for text in texts)
    return len(texts) >= 4 and len(texts) * 4 >= len(entries) * 3 and sentences >= 2
