/* The descriptors of all templates, and what any template needs to define its own. */
#ifndef KILN_LOWER_TEMPLATES_TEMPLATES_H
#define KILN_LOWER_TEMPLATES_TEMPLATES_H

#include "lower/emit/element.h"
#include "lower/emit/nest_search.h"
#include "lower/fuse/stage_cost.h"
#include "lower/fuse/template.h"

#define KILN_TEMPLATE(name) extern const kiln_template kiln_##name##_template;
#include "lower/templates/templates.def"

#endif
