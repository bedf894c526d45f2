# SPDX-License-Identifier: GPL-2.0-only
# What tests/guest/cli.sh and doctor.sh need in a guest, beside the command itself.

ifndef CROSS_COMPILE
PROGRAMS += $(addprefix $(O)/bin/,cli-fixture cli-other-abi cli-bash cli-complete unsafeobj.bash)

$(O)/bin/cli-fixture: OWN_LIBS = -lyajl
$(O)/bin/cli-fixture: $(O)/obj/tests/cli/fixture.o $(STATIC_LIB)
	@mkdir -p $(@D)
	$(LINK)

$(O)/bin/cli-other-abi: OWN_LIBS = $(DOCTOR_LIBS) -Wl,--wrap=uo_module_version
$(O)/bin/cli-other-abi: $(O)/obj/tests/cli/other_abi.o $(DOCTOR_OBJECTS) $(CLI_LIB) $(STATIC_LIB)
	@mkdir -p $(@D)
	$(LINK)

$(O)/bin/cli-bash: /bin/bash
$(O)/bin/cli-complete: tests/cli/complete
$(O)/bin/unsafeobj.bash: tools/cli/unsafeobj.bash
$(addprefix $(O)/bin/,cli-bash cli-complete unsafeobj.bash):
	install -D $< $@
endif
