# SPDX-License-Identifier: GPL-2.0-only
# tests/selftests/NAME.c becomes the program test-NAME.

SELFTESTS := $(filter-out util,$(basename $(notdir $(wildcard tests/selftests/*.c))))
SELFTEST_CFLAGS = -isystem $(O)/selftests -DUO_INJECT -Wno-unused-parameter

ifndef CROSS_COMPILE
PACKAGES += liburing-dev
SELFTEST_CFLAGS += -DWITH_URING
$(O)/bin/test-%: OWN_LIBS = -luring
endif
PROGRAMS += $(SELFTESTS:%=$(O)/bin/test-%)

$(O)/selftests:
	@mkdir -p $(@D)
	source=$$(tools/vm/source) && ln -sfn "$$source/tools/testing/selftests" $@

$(SELFTESTS:%=$(O)/obj/tests/selftests/%.o): | $(O)/selftests
$(O)/obj/tests/selftests/%.o: OWN_CFLAGS = $(SELFTEST_CFLAGS)

$(O)/bin/test-%: $(O)/obj/tests/selftests/%.o $(O)/obj/tests/selftests/util.o $(INJECT_LIB)
	@mkdir -p $(@D)
	$(LINK)
