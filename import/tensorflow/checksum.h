/* The masked CRC-32C that guards each part of a checkpoint. */
#ifndef KILN_IMPORT_TENSORFLOW_CHECKSUM_H
#define KILN_IMPORT_TENSORFLOW_CHECKSUM_H

#include "import/common/protobuf.h"

uint32_t tf_checksum(kiln_bytes content);

#endif
