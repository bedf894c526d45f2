# SPDX-License-Identifier: GPL-2.0-only

HELP += 'make models' 'check the protocols with spin and the barriers with herd7'

.PHONY: models
models:
	@tests/models/run
