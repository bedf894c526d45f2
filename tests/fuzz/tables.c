// SPDX-License-Identifier: GPL-2.0-only
/* libFuzzer on the module's table logic, over the native rig. */
#include "../../lib/device.h"
#include "calls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_calls(data, size, uo_device_call, &(struct fuzz_count){ 0 });
	return 0;
}
