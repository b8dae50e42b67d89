//! Finds the Tuples in a column, to let them leave fields out and to report those.

use super::column::Column;
use super::left_out::LeftOut;

impl Column {
    /// Lets each Tuple in the column leave fields out.
    pub fn allow_new_fields(&mut self, path: &str) {
        match self {
            // Its choice rests on which type takes the whole value.
            Self::Variant(_) => {}
            Self::Tuple(tuple) => {
                tuple.left_out = Some(LeftOut { path: path.into(), ..LeftOut::default() });
                for (name, element) in tuple.names.iter().zip(&mut tuple.elements) {
                    element.allow_new_fields(&format!("{path}.{name}"));
                }
            }
            _ => self.children().for_each(|child| child.allow_new_fields(path)),
        }
    }

    pub fn for_each_left_out(&mut self, visit: &mut impl FnMut(&mut LeftOut)) {
        if let Self::Tuple(tuple) = self
            && let Some(left_out) = &mut tuple.left_out
        {
            visit(left_out);
        }
        self.children().for_each(|child| child.for_each_left_out(visit));
    }
}
