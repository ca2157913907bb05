//! Tables for people: the first column names the row, and the others line up on the right.

use std::fmt;

pub(super) struct Table {
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        Self { head: head.map(str::to_owned).into(), rows: rows.into_iter().map(Vec::from).collect() }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = || std::iter::once(&self.head).chain(&self.rows);
        // A longer cell pushes its own row along, and leaves the others alone.
        let width = |column: usize| lines().map(|line| line[column].chars().count()).max().unwrap_or(0).min(60);
        let widths: Vec<usize> = (0..self.head.len()).map(width).collect();
        for (index, line) in lines().enumerate() {
            write!(formatter, "{}{:<2$}", if index > 0 { "\n" } else { "" }, line[0], widths[0])?;
            line.iter().zip(&widths).skip(1).try_for_each(|(cell, &width)| write!(formatter, "  {cell:>width$}"))?;
        }
        Ok(())
    }
}
