"""The secret redactor for shellquay."""
