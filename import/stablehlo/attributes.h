/* Attributes are decoded when an op asks for them. Each of these raises if the attribute is of
   another kind. */
#ifndef KILN_IMPORT_STABLEHLO_ATTRIBUTES_H
#define KILN_IMPORT_STABLEHLO_ATTRIBUTES_H

#include "import/stablehlo/types.h"

typedef hlo_encoded hlo_attribute;

/* Takes a reference to an attribute. */
const hlo_attribute *hlo_take_attribute(const hlo_file *file, kiln_bytes *source);

/* An integer, a bool or the number of an enum's member. */
int64_t hlo_as_integer(const hlo_attribute *attribute);
double hlo_as_real(const hlo_attribute *attribute);
const char *hlo_as_string(const hlo_attribute *attribute);

/* Its data is borrowed. One element that fills a whole shape has strides of 0. */
kiln_tensor hlo_as_tensor(const hlo_attribute *attribute);

/* NULL if the list is empty or absent. */
const hlo_attribute *hlo_first_item(const hlo_attribute *array);

/* NULL if there is no such key, or no dictionary. */
const hlo_attribute *hlo_find_entry(const hlo_attribute *dictionary, const char *key);

/* The name that a location gives its op, such as "jit(f)/dot_general"; or NULL. */
const char *hlo_location_name(const hlo_attribute *location);

#endif
