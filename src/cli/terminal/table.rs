//! Columns, as kubectl lays them out.

use anstyle::Style;

const GAP: usize = 3;
/// One overlong value must not push every other row off the screen.
const WIDEST: usize = 80;

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    /// An empty cell is a dash, so that `awk` counts the same columns in every row.
    pub fn new(text: impl Into<String>) -> Self {
        let text = Some(text.into()).filter(|text| !text.is_empty());
        Self { text: text.unwrap_or_else(|| "-".into()), style: Style::new() }
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn width(&self) -> usize {
        self.text.chars().count()
    }
}

pub fn render(rows: &[Vec<Cell>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(Cell::width).max();
    let widths: Vec<_> = (0..columns).map(|c| widest(c).unwrap_or(0).min(WIDEST)).collect();
    let line = |row: &Vec<Cell>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| {
            let (Cell { text, style }, padding) = (cell, width.saturating_sub(cell.width()) + GAP);
            format!("{style}{text}{style:#}{:padding$}", "")
        });
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
