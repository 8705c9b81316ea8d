name: datev-strict
version: 1
description: Write a DATEV file in Windows-1252, and only if no violation or warning remains
requires_datev: true
options:
  write_mode: canonical
  strict: true
