#ifndef KILN_LOWER_TEMPLATE_TABLE_H
#define KILN_LOWER_TEMPLATE_TABLE_H

#include "lower/templates/templates.h"

/* The template that a node is an anchor of, or NULL. */
const kiln_template *kiln_anchor_template(const kiln_node *node);

#endif
