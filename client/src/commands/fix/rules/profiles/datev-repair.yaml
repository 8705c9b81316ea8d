name: datev-repair
version: 1
description: Repair a DATEV file that a spreadsheet saved, with patches up to medium risk
requires_datev: true
options:
  accept_risk: medium
