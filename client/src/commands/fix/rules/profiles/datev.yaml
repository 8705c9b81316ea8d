name: datev
version: 1
description: Require a DATEV file, and apply low-risk patches
requires_datev: true
