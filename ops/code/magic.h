#ifndef KILN_OPS_CODE_MAGIC_H
#define KILN_OPS_CODE_MAGIC_H

/* How a compiled file starts. The importers know it too, so that they can refuse one. */
#define KILN_COMPILED_MAGIC "\x89KILN\r\n\x1a"

#endif
